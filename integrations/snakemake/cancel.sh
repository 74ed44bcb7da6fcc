#!/bin/sh
exec pilot cancel "$@"
