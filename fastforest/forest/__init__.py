"""What every kind of forest is built on: one fit of many trees, and one accumulator of out-of-bag predictions."""
