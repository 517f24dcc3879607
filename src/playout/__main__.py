"""`python -m playout`, the same as the `playout` command."""

from playout.cli.main import main

if __name__ == "__main__":
    main()
