"""What every layer needs: arrays, parameters, precision and root finding."""
