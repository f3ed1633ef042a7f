"""What the columns of rideshare's arrays mean."""

# A row of `tasks`, which is also how the state holds a passenger.
Y, X, DEST_Y, DEST_X, ACCEPTED_BY, RIDING_BY, FARE, ENTERED = range(8)
TASK_SIZE = 8
PAD = -100

# A row of `self` and `others` is `[y, x, N_ACCEPTED, N_RIDING]`.
N_ACCEPTED, N_RIDING = 2, 3
DRIVER_SIZE = 4

# A trip is a passenger yet to enter: `[y, x, dest_y, dest_x, TRIP_FARE, TRIP_TIME]`.
TRIP_FARE, TRIP_TIME = 4, 5
TRIP_SIZE = 6
NEVER = 2**31 - 1
# A row reads two lists of trips in time order, each from its `cursor` to its `end`: the trips of
# every environment, and its own. A schedule's list is named `schedule * LISTS + env + 1`.
LISTS = 2**40

# A passenger's status is also the verb that serves it.
NOOP, WAITING, ACCEPTED, RIDING = -1, 0, 1, 2

# The rules' `work` has a row for each driver, and so has `loads`.
VERB, SLOT, PLACE, GAP, MOVE_Y, MOVE_X, DONE, REFUSED, PAID = range(9)
# SHOWN counts the rows of its `tasks` that are not padding, and WRITTEN those last observed.
HOLDS, CARRIES, SHOWN, WRITTEN = range(4)
# Rows of `due`: the steps from which a passenger incurs each of the waiting costs.
OVERDUE, STRANDED = range(2)

SCHEDULE_COLUMNS = ("time", "env", "y", "x", "dest_y", "dest_x", "fare")
