"""Ends a task as Python would, without taking the preloaded modules apart.

That would copy nearly every page that the task shares with its server, and cost more than all the
rest. So the last exit handler releases only the task's own modules. The preloaded objects are
frozen, and whatever else the collector then knows is a survivor of the task's. If one of those
still has work to do, such as a file that a preloaded module holds, Python takes everything apart.
"""

import _signal
import _thread
import _weakref
import atexit
import gc
import sys

from pilot_preload import streams
from pilot_preload.system import c_function, ctypes, file_of, is_foreign_extension

_exit = c_function("exit", None, ctypes.c_int)
_at_exit = c_function("__cxa_atexit", ctypes.c_int, ctypes.c_void_p, *[ctypes.c_size_t] * 2)
_raise = c_function("raise", ctypes.c_int, ctypes.c_int)
_keep_for_ever = c_function("Py_IncRef", None, ctypes.py_object)
_untrack = c_function("PyObject_GC_UnTrack", None, ctypes.py_object)
_track = c_function("PyObject_GC_Track", None, ctypes.py_object)


class Ending:
    def __init__(self):
        """This must come before the imports, so that their exit handlers run before ours."""
        # Earlier handlers would run after ours, and warnings would name our code.
        self._can_be_short = atexit._ncallbacks() == 0 and not sys.warnoptions
        self._preloaded = None
        self._names_of_main = []
        self._status = None
        atexit.register(self._end)

    def freeze(self, needs_teardown):
        """Sets the objects that exist now apart from those of the tasks."""
        if self._can_be_short and not needs_teardown:
            main = sys.modules["__main__"]
            self._preloaded = {name: each for name, each in sys.modules.items() if each is not main}
            # multiprocessing has a second name for it.
            self._names_of_main = [name for name in sys.modules if name not in self._preloaded]
        gc.collect()
        gc.freeze()
        _untrack(vars(sys.modules["__main__"]))
        _track(vars(sys.modules["__main__"]))

    def on_return(self, result):
        """Makes the exit status. A script that calls sys.exit() does not get here."""
        if result < 0 and getattr(sys, "last_type", None) is KeyboardInterrupt:
            _at_exit(ctypes.cast(_raise, ctypes.c_void_p), _signal.SIGINT, 0)
        self._status = abs(result)
        return self._status

    def _end(self):
        has_own_streams = sys.stdout is sys.__stdout__ and sys.stderr is sys.__stderr__
        # A task may also run its exit handlers by itself, and go on.
        is_over = sys._getframe().f_back is None and _thread._count() == 0
        if self._preloaded is None or not (is_over and has_own_streams and streams.flush()):
            return self._leave_all_to_python()
        gc.collect()
        names = self._names_of_task()
        # An extension may have left a function with Py_AtExit(), which only Python can call.
        has_extensions = any(is_foreign_extension(file_of(sys.modules[name])) for name in names)
        survivors, has_work_left = _release(names)
        if has_work_left:
            sys.modules.update(survivors)
            return self._leave_all_to_python()
        if self._status is not None and not survivors and not has_extensions and streams.flush():
            _exit(self._status)
        _keep_for_ever(self._preloaded)
        sys.modules.clear()
        sys.modules.update(survivors)

    def _leave_all_to_python(self):
        self._preloaded = None
        gc.unfreeze()

    def _names_of_task(self):
        """Returns them in the order of import. Only the newest entries are touched."""
        names = []
        for name in reversed(sys.modules):
            if name in self._preloaded:
                break
            names.append(name)
        names = dict.fromkeys(self._names_of_main + names[::-1])
        return [name for name in names if isinstance(sys.modules.get(name), type(sys))]


def _release(names):
    """Returns the modules that are still in use, and whether anything else awaits finalizing."""
    modules = {name: (_weakref.ref(sys.modules[name]), _id_of_globals(name)) for name in names}
    for name in names:
        sys.modules.pop(name, None)
    gc.collect()
    # This comes first, since a new dict may get the id of globals that have just been freed.
    objects = gc.get_objects()
    survivors = {name: module() for name, (module, _) in modules.items() if module() is not None}
    orphans = {key for name, (_, key) in modules.items() if name not in survivors}
    has_finalizers = any(hasattr(kind, "__del__") for kind in set(map(type, objects)))
    return survivors, has_finalizers or not orphans.isdisjoint(map(id, objects))


def _id_of_globals(name):
    return id(object.__getattribute__(sys.modules[name], "__dict__"))
