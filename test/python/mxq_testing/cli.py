"""Runs the `mxq` command in the current process."""

import contextlib
import io

from mxq._cli import main


def run_mxq(*arguments, status=0):
    """Expects the exit code `status`. Returns stdout, or stderr if `status` is not 0."""
    output, errors = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(output), contextlib.redirect_stderr(errors):
        assert main([*map(str, arguments)]) == status, errors.getvalue()
    return (errors if status else output).getvalue()
