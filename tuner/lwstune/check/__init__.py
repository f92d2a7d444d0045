"""The CI gate: did the code get slower or wrong, is the stored size still good, did the time move?"""
