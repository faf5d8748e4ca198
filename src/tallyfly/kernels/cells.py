"""Constants that every device's kernels share."""

# What stands in an array of cells where there is no cell. Both read as a count of zero.
UNSEEN = -1  # an address that a dict memory does not hold
IGNORED = -2  # a RAM that takes no part for this row

ANY_CLASS = -1  # in place of a slot's class, where every class's rows count in it

# The multipliers of MurmurHash3's 32-bit finaliser, which hashes addresses. Saved counts depend on them.
MIX_1, MIX_2 = 0x85EBCA6B, 0xC2B2AE35

# A tally's buffer is one row of zeros for cells below 0, then counts[cell, class], then this many spare entries,
# so that a vector load of any cell's classes stays inside it.
CLASS_LANES = 16

N_ALARMS = 4  # how many of a Fly encoder's constants an alarm replaces

BLEACH, DECAY, BAYES = range(3)
GROUP = 8  # RAMs whose bayes votes are multiplied before the exponent is moved aside
