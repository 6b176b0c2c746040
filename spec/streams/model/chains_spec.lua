-- The stateless operators, `process`, and chains in which one operator has to hold the watermark for the next.
local check = require "spec.streams.model.check"
local input = require "spec.streams.model.input"

local fill, pick, random = check.fill, input.pick, math.random

local STORE = "stores = { kept = {} }"

local INIT = [[init = function(self, context)
    self.kept, self.scheduler = context.task:store "kept", context.task.scheduler
  end]]

-- Tells of a key that has been quiet, and may do so again. It needs each key's messages in order.
local TIME_OUTS = fill([[process("p", {
  $init,
  apply = function(self, v, key, emit, meta)
    if not key then return emit(step { id = id(v), n = 0 }, "nobody") end
    if not v or v.n == 0 then return self.scheduler:delete(key) end
    self.kept:put(short(key), { id = v.id, n = v.n % 3 })
    self.scheduler:schedule(key, $after_message, $options)
    if v.n > 6 then emit(step(v)) end
  end,
  on_timer = function(self, key, emit, meta)
    local last = self.kept:get(short(key))
    emit(step(last))
    if last.n == 0 then return end
    self.kept:put(short(key), { id = last.id, n = last.n - 1 })
    self.scheduler:schedule(key, $after_timer, $options)
  end,
})]], { init = INIT })

local function event_time_outs()
  return fill(TIME_OUTS, { after_message = "meta.timestamp + " .. random(3, 25), options = '{ time = "event" }',
    after_timer = "meta.timestamp + " .. random(10) })
end

-- Sums each key's messages over spans of time, in whatever order they come.
local function sums()
  return fill([[process("p", {
    $init,
    apply = function(self, v, key, _, meta)
      if not v then return end
      local at_ms = (meta.timestamp // $span + 1) * $span
      local name = tostring(key) .. " " .. at_ms
      self.kept:put(short(name), step((self.kept:get(short(name)) or 0) + v.id))
      self.scheduler:schedule(name, at_ms, { time = "event" })
    end,
    on_timer = function(self, name, emit)
      local sum = self.kept:get(short(name))
      emit({ id = sum, n = sum % 10 }, name:match "%S+")
      self.kept:delete(short(name))
    end,
  })]], { init = INIT, span = random(5, 40) })
end

local function window(grace_ms)
  local spec = pick { "tumbling(20", "hopping(30, 10", "session(12", "sliding(15" }
  return (':window("w", neap.%s, { grace_ms = %s, late = "late" }))'):format(spec, grace_ms)
    .. ":aggregate(zero, function(sum, v) return step(sum + v.id) end, add)"
end

local BY_DIGIT = ':partition_by("by-digit", function(v) return step(v and v.n % 3) end)'

local function of_backlogs(graph, changes)
  local case = { graph = graph, declare = STORE, backlogs = true, keeps_order = true, holds_back = true,
    compare = "in any order" }
  for name, value in pairs(changes) do case[name] = value end
  return case
end

local PROMPT = "most results before the end"

describe("against a brute-force model,", function()
  it("the stateless operators agree", function()
    check.agrees(check.ALL, { "tombstones that survive" }, function()
      local operators = {}
      for i = 1, 4 do
        operators[i] = pick {
          ":filter(function(v, key) return step(not v or not key or v.n % 4 > 0) end)",
          ":map(function(v, _, meta) return step(v and v.n > 0 and { id = v.id, n = meta.timestamp % 10 } or nil) end)",
          ":map(function(v) return v and v.n == 3 and neap.TOMBSTONE or v end)",
          ":flat_map(function(v) return step(v and v.n % 3 > 0 and { v, { id = -v.id, n = v.n // 2 } } or {}) end)",
          (':partition_by("p%d", function(v, key) return step(v and v.n > 0 and v.n or key) end)'):format(i),
        }
      end
      return {
        graph = ('local s = a%s%s\nshow(s%s:merge(b)%s)\ns:send_to "other"'):format(table.unpack(operators)),
        streams = { "a", "b" }, backlogs = true, compare = "in any order",
      }
    end)
  end)

  local TIMERS = { "timers fired", "timers replaced", "timers deleted", "timers set by timers" }

  it("process with event timers agrees", function()
    check.agrees(check.ALL, { PROMPT, table.unpack(TIMERS) }, function()
      return of_backlogs(("show(a:%s)"):format(event_time_outs()), { in_order = { a = true } })
    end)
  end)

  it("process with event timers agrees, given disorder within the allowance", function()
    check.agrees(check.ALL, { "timers fired", "timers replaced" }, function()
      return of_backlogs(("show(a:merge(b):%s)"):format(sums()), { streams = { "a", "b" }, has_primers = true })
    end)
  end)

  -- Timers are due on multiples of 5 s, as a fault may delay them a little, and a repartition a message by a second.
  it("process with timers on the clock agrees", function()
    check.agrees(check.ALL, { "faults amid timers", table.unpack(TIMERS) }, function(shape)
      local function ticks(count) return ("(neap.now_ms() // 5000 + %d) * 5000"):format(count) end
      local process = fill(TIME_OUTS, { after_message = ticks(random(3)), after_timer = ticks(1), options = "nil" })
      return { graph = ("show(a:%s)"):format(process), declare = STORE, has_clock = true, keeps_order = true,
        in_order = { a = shape.a ~= nil }, holds_back = shape.a ~= nil, compare = "to the second" }
    end)
  end)

  it("more timers than fire in a step agree", function()
    check.agrees_when_hot(function(shape)
      local timers = check.burst("a", 1100 * shape.partitions + 500, function(i) return "k" .. i, 1000 end)
      return { graph = check.with_window("a:" .. sums()), declare = STORE, holds_back = true,
        compare = "in any order", bursts = { timers, check.everywhere("a", 1100, true) } }
    end)
  end)

  it("a window after an outer join and a partition_by agrees", function()
    check.agrees(check.ALL, { "lone left messages that expire", "lone right messages that expire" }, function()
      local disorder_ms = random(0, 1) * input.MOST_DISORDER_MS
      return of_backlogs(fill([[show(a:$kind("j", b, function(left, right)
          return step { id = (left and left.id or 0) * 1000 + (right and right.id or 0), n = (left or right).n }
        end, { before_ms = $before, after_ms = $after, grace_ms = $grace, late = "late" })$moved$window)]], {
        kind = pick { "left_join", "outer_join" }, before = random(0, 20), after = random(0, 20),
        grace = disorder_ms + random(0, 10), moved = BY_DIGIT, window = window(disorder_ms),
      }), { streams = { "a", "b" }, in_order = { a = disorder_ms == 0, b = disorder_ms == 0 } })
    end)
  end)

  it("a join after a join agrees", function()
    check.agrees(check.ALL, { "several partners", "lone left messages that expire" }, function()
      local function join(id, other)
        return (':%s("%s", %s, function(left, right) return step { id = both(left, right) } end,\n')
          :format(pick { "join", "left_join", "outer_join" }, id, other)
          .. ('  { before_ms = %d, after_ms = %d, grace_ms = 70, late = "late" })'):format(random(0, 20), random(0, 20))
      end
      return of_backlogs(("show(a%s%s)"):format(join("first", "b"), join("second", pick { "a", "b" })),
        { streams = { "a", "b" } })
    end)
  end)

  for how, between in pairs { ["and a partition_by"] = BY_DIGIT, ["that keeps the key"] = "" } do
    it(("a window after a process %s agrees"):format(how), function()
      check.agrees(check.ALL, { PROMPT, "timers fired", "timers set by timers" }, function()
        local is_in_order = random(2) == 1
        local process = is_in_order and event_time_outs() or sums()
        if between == "" then process = process:gsub("}%)$", "}, { keeps_key = true })") end
        local counted = window(pick { is_in_order and 0 or input.MOST_DISORDER_MS, "nil" })
        return of_backlogs(("show(a:filter(has_key):%s%s%s)"):format(process, between, counted),
          { in_order = { a = is_in_order }, has_primers = not is_in_order })
      end)
    end)
  end

  it("a window after a join_table that waits agrees", function()
    check.agrees(check.MOVED, { "past rows" }, function()
      return of_backlogs(fill([[show(a:filter(has_key):join_table(b:filter(has_key):to_table "t",
          function(v, row) return step(v and { id = v.id * 1000 + (row and row.id or 0) }) end)$window)]],
        { window = window(0) }), { streams = { "a", "b" }, in_order = { a = true, b = true } })
    end)
  end)

  it("a join of two windows' panes agrees", function()
    check.agrees(check.ALL, { "several partners", "lone left messages at the end" }, function()
      local function panes(stream, id)
        return stream .. ":filter(has_key)" .. window(input.MOST_DISORDER_MS):gsub('"w"', id)
          .. ':map(function(pane) return { id = pane.start_ms .. "/" .. pane.value } end)'
      end
      local join = 'show(%s:left_join("j", %s, both, { before_ms = 9, after_ms = 4, grace_ms = 0, late = "late" }))'
      return of_backlogs(join:format(panes("a", '"l"'), panes("b", '"r"')), { streams = { "a", "b" } })
    end)
  end)

  it("group_by after a window and to_table agrees", function()
    check.agrees(check.ALL, { "rows that change groups" }, function()
      return of_backlogs(fill([[show(a:filter(has_key)$window:to_table "t"
        :group_by("g", function(pane) return step(pane.value % 3) end)
        :aggregate(zero, function(sum, pane) return sum + pane.value end,
          function(sum, pane) return sum - pane.value end):to_stream())]],
        { window = window(input.MOST_DISORDER_MS) }), { compare = "as a table" })
    end)
  end)
end)
