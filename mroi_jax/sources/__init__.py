"""Turns folders, videos and streams into frames, and reads their pixels in batches."""
