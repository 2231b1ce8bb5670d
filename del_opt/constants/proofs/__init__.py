"""The checks of a certificate for the tight constant. They share no code with the search that made it."""
