def pairs(batches):
    """Every (arm, reward) of some batches, in order."""
    return [
        (batch.names[code], value)
        for batch in batches
        for code, value in zip(batch.codes.tolist(), batch.values.tolist(), strict=True)
    ]
