"""On the PYTHONPATH, this shows Elastiq and Adafruit's drivers a standard library with only what Windows has.

Other packages see the real one, since they make their own arrangements for each system.
"""

import builtins
import os
import re
import select
import stat
import sys
import types

IMPORTERS = re.compile(r"elastiq|adafruit_\w+|busio|digitalio|microcontroller|micropython")
ABSENT_MODULES = re.compile(r"fcntl|termios|tty|pty|grp|pwd|resource|syslog|posix|readline|curses|gpiod")
ABSENT_NAMES = {
    "os": r"fork\w*|register_at_fork|sched_\w+|SCHED_\w+|O_(?!(RDONLY|WRONLY|RDWR|APPEND|CREAT|EXCL|TRUNC)$)\w+"
    r"|get(e?[ug]id|groups|pg\w+|sid|priority|loadavg|random)|set(e?[ug]id|pg\w+|sid|priority)|[fl]?chown|fchmod"
    r"|[gs]et_blocking|killpg|nice|uname|sysconf|openpty|ttyname|mkfifo|pipe2|p?(read|write)v|p(read|write)|lockf"
    r"|eventfd\w*|memfd_create|pidfd_open|posix_\w+|f?statvfs|fdatasync|sync|major|minor|wait(id|3|4)?|W[A-Z]{3,}",
    "signal": r"SIG(?!(INT|TERM|ABRT|FPE|ILL|SEGV|_DFL|_IGN)$)\w+|pthread_\w+|alarm|pause|[gs]etitimer|sig\w*wait\w*",
    "socket": r"AF_UNIX|MSG_(DONTWAIT|NOSIGNAL)|SO_(PEERCRED|REUSEPORT)|TCP_(USER_TIMEOUT|QUICKACK|CORK)|SCM_\w+",
    "select": r"e?poll|E?POLL\w+|PIPE_BUF",
    "mmap": r"(MAP|PROT|MADV)_\w+",
    "time": r"clock_\w+|CLOCK_\w+|tzset",
    "errno": r"EREMOTEIO",
}


def select_sockets(readers, writers, others, timeout=None):
    for each in (*readers, *writers, *others):
        if not stat.S_ISSOCK(os.fstat(each if isinstance(each, int) else each.fileno()).st_mode):
            raise OSError(10038, "An operation was attempted on something that is not a socket")
    return select.select(readers, writers, others, timeout)


def refuse_library(path):
    raise OSError(193, f"{path} is not a valid Win32 application")


REPLACED = {
    ("ctypes", "CDLL"): refuse_library,
    ("os", "name"): "nt",
    ("sys", "platform"): "win32",
    ("select", "select"): select_sockets,
}


class AsOnWindows(types.ModuleType):
    def __getattr__(self, name):
        if re.fullmatch(ABSENT_NAMES.get(self.__name__, ""), name):
            raise AttributeError(f"on Windows, {self.__name__} has no {name}")
        key = self.__name__, name
        return REPLACED[key] if key in REPLACED else getattr(sys.modules[self.__name__], name)

    def __setattr__(self, name, value):
        setattr(sys.modules[self.__name__], name, value)


def import_as_on_windows(name, globals=None, locals=None, fromlist=(), level=0, real=builtins.__import__):
    importer = (globals or {}).get("__name__", "")
    # With the real platform in their keys, the kernels that the other tests compiled serve here too.
    if not IMPORTERS.fullmatch(importer.partition(".")[0]) or importer == "elastiq.native.identity":
        return real(name, globals, locals, fromlist, level)
    if not level and ABSENT_MODULES.fullmatch(name.partition(".")[0]):
        raise ModuleNotFoundError(f"on Windows, there is no {name} for {importer}", name=name)
    module = real(name, globals, locals, fromlist, level)
    if name not in {*ABSENT_NAMES, *(owner for owner, _ in REPLACED)}:
        return module
    for member in fromlist or ():
        getattr(AsOnWindows(name), member)  # or Python would look for a submodule of that name
    return AsOnWindows(name)


builtins.__import__ = import_as_on_windows
