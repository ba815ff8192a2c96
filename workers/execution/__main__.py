"""The entry point of the job process."""

from engine.common.startup import suspend_gc_for_imports
from engine.common.terminal import guard_terminal

if __name__ == "__main__":
    guard_terminal()
    with suspend_gc_for_imports():
        from workers.execution.main_loop import main
    main()
