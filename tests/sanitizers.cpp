// Part of the program in a sanitizer's build, since a scheduler or ssh may drop its variables.

// NOLINTBEGIN(*-reserved-identifier,cert-dcl*,*-identifier-naming): the sanitizers chose the names
extern "C" {

const char* __lsan_default_options() { return "print_suppressions=0"; }

/// What libpmix leaves behind in a client, even after PMIx_Finalize.
const char* __lsan_default_suppressions() { return "leak:libpmix.so"; }

/// So that a report which no one sees still fails a test.
const char* __tsan_default_options() { return "halt_on_error=1"; }

const char* __tsan_default_suppressions() {
    return R"(
# These libraries are not instrumented, so the synchronisation of their threads cannot be seen.
called_from_lib:libzmq.so.5
called_from_lib:libsodium.so.23
called_from_lib:libpmix.so.2
race:libzmq.so
race:libpmix.so
called_from_lib:libevent_core-2.1.so.7
# By a tail call, libevent's unlocking seems to be ours, and its locking is hidden above.
mutex:pmix_server.cpp
# libzmq's thread printing an address; the stack is cut off before it reaches the library.
race:std::basic_streambuf<char, std::char_traits<char> >::xsputn
# A child of vfork has descriptors of its own, which are taken for its parent's.
race:process_stdio::on_exec_setup
race:Isolate::on_exec_setup
)";
}
}
// NOLINTEND(*-reserved-identifier,cert-dcl*,*-identifier-naming)
