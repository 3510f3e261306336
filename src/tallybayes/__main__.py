"""`python -m tallybayes`, for when the command is not on the path."""

from tallybayes.cli import main

if __name__ == "__main__":
    main()
