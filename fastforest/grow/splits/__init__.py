"""The kinds of split beside the best numeric cut. Each replaces a lane's keys, and leaves the cut to the search."""
