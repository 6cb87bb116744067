"""`python -m autograder` is `nprcourse`."""

from autograder.cli import app

if __name__ == "__main__":
    app(prog_name="nprcourse")
