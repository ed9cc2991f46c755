"""Problems, their primal and dual objectives, and what a solve returns."""
