"""Finding out why a case has changed, after all timing is done."""
