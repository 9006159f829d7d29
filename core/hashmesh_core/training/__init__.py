"""What every trainer shares: the steps that it may ask for, its rows, and their moments."""
