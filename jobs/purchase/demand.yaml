# How much work there is, for compare --prices FILE --demand FILE.

# The work that keeps this many of the baseline's GPUs busy.
replace: 96

# The job's weights divide it among the entries, unless you give a mix:
# mix: {chat: 70%, finetune: 30%}

# Instead of replace and mix, you may give each entry's rate, in its first metric:
# rates: {chat: 40000, finetune: 900}

# An offer that needs more than any of these is ruled out:
# max_kw: 60
# max_purchase: 1500000
# max_yearly_cost: 600000
