"""What a frame is: its name, its pixels, its time and its position."""
