"""Every limit on how much work a scan does. They count steps, so that results do not depend on the machine.

Running out never makes a site safe: what was left out is recorded, and its sites end as undecided.
A step is one statement, call or list of template arguments.
"""

# Evaluation, from one entry point.
STEPS_PER_ENTRY = 20_000
STEPS_PER_NEW_KERNEL = 600  # added for each kernel of the scanned file that it launches
STEPS_PER_WHOLE_ENTRY = 100_000  # followed into every file, for its safe sizes; it has no other budget of steps
STEPS_PER_KERNEL = 4_000  # with the same integer types; a launch that repeats an earlier one costs nothing
STEPS_PER_FUNCTION = 5_000  # likewise
STEPS_PER_FOREIGN_KERNEL = 1_200  # one in another file, which runs code of the scanned file
STEPS_PER_FOREIGN_FUNCTION = 600
STEPS_PER_FOREIGN_CALL = 200  # from one call site
CALL_DEPTH = 64
NESTING = 400  # statements and expressions, through all running calls; a compiled build has no other check of its stack
FOREIGN_CALL_DEPTH = 3  # and two more for a short function of integers alone
LOOKUP_DEPTH = 40  # typedefs and templates that refer to each other
HOST_HELPER_CHARACTERS = 12_000  # a longer helper in another file is not followed
DEVICE_HELPER_CHARACTERS = 2_000
UNROLLED_TRIPS = 8
TAINTS_PER_VALUE = 48

# Entry points, for one file.
STEPS_PER_FILE = 40_000  # after which only kernels and host functions get a run of their own
STEPS_FOR_OWN_CALLERS = 10_000  # after which a function that handles no size must reach something new
STEPS_FOR_FOREIGN_CALLERS = 6_000
STEPS_FOR_NEW_ROUTES = 20_000  # the same, for callers of a launcher in a file that has shown a hazard
STEPS_FOR_MORE_CALLERS = 1_000  # the same, once all of the file has been reached
STEPS_FOR_EVERY_TARGET = 2_000  # after which one run for another target is enough for each place
STEPS_FOR_COVERING = 60_000  # of runs that stand in for callers or branches that were left out
INSTANTIATIONS = 3

# The search for callers.
CALLERS_PER_FUNCTION = 3  # in other files; twice as many for a launcher or a kernel
CALLERS_PER_LAUNCHER = 24  # one that is no template, so that only its callers' checks can differ
FILES_PER_FUNCTION = 12  # at the least
FOREIGN_FUNCTIONS = 30
INCLUDERS = 3  # above a header, in which the names are sought that it does not include
HOPS = 6  # from one file to the next
HOST_HOPS = 2  # above a plain host function

# Witnesses and bounds.
ATTEMPTS_PER_SITE = 6
USES_PER_HAZARD = 2
WORK_PER_SEARCH = 900  # conditions evaluated
WORK_PER_FILE = 40_000  # after which second opinions and extreme inputs are done without
WORK_FOR_SUMS = 15_000  # for one file, on operations that seldom wrap by themselves
LIMITS_PER_ENTRY = 12
REWRITES_PER_CASE = 9  # nearly every proof that succeeds takes fewer
REWRITES_PER_PROOF = 18  # after which no more cases are split
FAILED_PROOFS_PER_SITE = 2
CASE_SPLITS = 4  # one inside the other
