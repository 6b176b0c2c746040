-- The letter that follows an operator's id in the key of each kind of entry. docs/formats.md has their layouts.
return {
  ENTRY_COUNTS = "N",
  RUN = "U",
  SENDER = "O",
  RECEIVER = "R",

  WINDOW = "W",
  PANES = "D",
  SESSIONS = "S",
  SLIDING = "Z",
  SLIDING_WORK = "w",

  LIMIT = "V",
  SIDES = "v",
  LEFT = "L",
  LEFT_BY_TIME = "l",
  RIGHT = "M",
  RIGHT_BY_TIME = "m",
  JOIN_WORK = "B",
  IDS = "Y",
  IDS_BY_TIME = "y",

  TIMERS = "C",
  EVENT_TIMERS = "e",
  CLOCK_TIMERS = "k",
  TIMER_ROUNDS = "E",
  HELD = "h",
  LAST_HELD = "H",

  TABLE = "K",
  ROWS = "T",
  VERSIONS = "P",
  VERSIONS_BY_TIME = "p",
  FIRST_VERSIONS = "o",
  HIDDEN = "G",
  RANKS = "a",
  NTH_RANKS = "A",
  READS = "t",
  BACKFILL = { "b", "c" }, -- By side.
  SENT = "F",
  REJECTED = "r",
  PUBLISHED = "f",
  RIGHT_ROWS = "Q",
  SUBSCRIPTIONS = "q",
  MATCH_WORK = "z",

  -- Only in format 1.
  INPUTS = "I",
  LATEST = "J",
  LATEST_BY_EXPIRY = "X",
}
