"""The ways to describe an image and to score two descriptions. Each is one `Method`."""
