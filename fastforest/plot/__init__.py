"""Trees as rules, DOT and pictures, and the plots of results."""
