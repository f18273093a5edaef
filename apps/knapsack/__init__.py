"""The 0-1 knapsack problem: `mwpy run knapsack FILE`."""
