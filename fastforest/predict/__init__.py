"""The ensemble that a fitted model predicts through, and its walks."""
