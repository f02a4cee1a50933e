"""Runs a command as if the kernel lacked something: python without.py landlock|namespaces COMMAND..."""

import errno
import os
import sys

import pyseccomp

CLONE_NEWUSER, LANDLOCK_CREATE_RULESET = 0x10000000, 444

if __name__ == "__main__":
    rules = pyseccomp.SyscallFilter(pyseccomp.ALLOW)
    if sys.argv[1] == "landlock":
        rules.add_rule(pyseccomp.ERRNO(errno.ENOSYS), LANDLOCK_CREATE_RULESET)
    else:
        new_user = pyseccomp.Arg(0, pyseccomp.MASKED_EQ, CLONE_NEWUSER, CLONE_NEWUSER)
        rules.add_rule(pyseccomp.ERRNO(errno.EPERM), "unshare")
        rules.add_rule(pyseccomp.ERRNO(errno.EPERM), "clone", new_user)
        rules.add_rule(pyseccomp.ERRNO(errno.ENOSYS), "clone3")
    rules.load()
    os.execvp(sys.argv[2], sys.argv[2:])
