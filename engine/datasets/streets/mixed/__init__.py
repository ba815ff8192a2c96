"""`streets-mixed`: streets with more varied objects, in summer and winter, scanned by many sensors."""
