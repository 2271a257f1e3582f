"""What every layer needs: array and argument checks, errors, and atomic writes."""
