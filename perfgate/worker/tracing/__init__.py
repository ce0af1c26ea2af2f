"""What each test runs of the project's code. Only a survey traces, and never a timed worker."""
