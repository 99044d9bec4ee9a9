"""The files that users hand in and get back."""
