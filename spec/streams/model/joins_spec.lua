local check = require "spec.streams.model.check"
local input = require "spec.streams.model.input"

local fill, pick, random = check.fill, input.pick, math.random

local A_AND_B = { "a", "b" }

-- Some pairs give nothing, and still count as having met.
local JOINER = [[function(left, right, key, meta)
  if left and right and (left.n + right.n) % 7 == 0 then return step(nil) end
  return step(("%s of %s at %d"):format(both(left, right), key, meta.timestamp))
end]]

local function draw_bounds()
  if random(4) == 1 then return "ttl_ms = " .. random(30) end
  local narrow, wide = random(0, 1) * random(10), random(0, 3) * random(20)
  return (pick { "before_ms = %d, after_ms = %d", "after_ms = %d, before_ms = %d" }):format(narrow, wide)
end

local function join_graph(kind, bounds, grace_ms)
  return ('show(a:%s("j", b, %s, { %s, grace_ms = %s, late = "late" }))'):format(kind, JOINER, bounds, grace_ms)
end

describe("against a brute-force model,", function()
  for kind, lone in pairs {
    join = {},
    left_join = { "lone left messages that expire", "lone left messages at the end" },
    outer_join = { "lone left messages that expire", "lone right messages that expire",
      "lone right messages at the end" },
  } do
    it(kind .. " agrees", function()
      local features = { "tombstones", "null keys", "pairs at a bound", "misses by a millisecond", "several partners",
        "late messages", "expired messages with a partner", table.unpack(lone) }
      check.agrees(check.ALL, features, function(shape)
        local grace_ms = (shape.a or random(3) > 1) and random(0, 1) * random(30) or nil
        return { graph = join_graph(kind, draw_bounds(), grace_ms), streams = A_AND_B, keys = pick { 2, 5 },
          compare = kind == "join" and "in order" or "in any order" }
      end)
    end)
  end

  it("joins of backlogs within the grace agree", function()
    local features = { "several partners", "lone left messages that expire", "lone right messages that expire" }
    check.agrees(check.ALL, features, function()
      local kind, has_primers = pick { "join", "left_join", "outer_join" }, random(2) == 1
      return { graph = join_graph(kind, draw_bounds(), not has_primers and input.MOST_DISORDER_MS or nil),
        streams = A_AND_B, has_primers = has_primers, backlogs = true, holds_back = true, compare = "in any order" }
    end)
  end)

  it("a join with no bound on one side or both agrees", function()
    check.agrees(check.ALL, { "several partners", "lone left messages that expire" }, function()
      local kind, bounds = table.unpack(pick {
        { "join", "before_ms = math.huge, after_ms = math.huge" }, { "join", "before_ms = 7, after_ms = math.huge" },
        { "left_join", "before_ms = math.huge, after_ms = 7" },
      })
      return { graph = join_graph(kind, bounds, random(0, 20)), streams = A_AND_B, keys = 12, compare = "in any order" }
    end)
  end)

  it("a join of a stream with itself agrees", function()
    check.agrees(check.ALL, { "several partners", "faults between steps" }, function()
      return { graph = "local b = a\n" .. join_graph(pick { "join", "outer_join" }, draw_bounds(), 70),
        compare = "in any order" }
    end)
  end)

  it("a hot key's pairs agree", function()
    check.agrees_when_hot(function()
      local hot, other = table.unpack(pick { { "a", "b" }, { "b", "a" } })
      return {
        graph = check.with_window(('a:%s("j", b, both, { before_ms = 40, after_ms = 50, grace_ms = 20 })')
          :format(pick { "join", "left_join", "outer_join" })),
        holds_back = "other",
        streams = A_AND_B,
        bursts = {
          check.burst(hot, 1600, function(i) return "hot", 1000 + i // 100 end),
          check.burst(other, 1, function() return "hot", 1021 end, true),
        },
        keeps_order = true,
        compare = "in order",
      }
    end)
  end)

  it("more lone messages than expire in a step agree", function()
    check.agrees_when_hot(function()
      return {
        graph = check.with_window(('a:%s("j", b, both, { before_ms = 5, after_ms = 5, grace_ms = 20 })')
          :format(pick { "left_join", "outer_join" })),
        holds_back = "other",
        streams = A_AND_B,
        bursts = {
          check.burst("a", 1700, function(i) return "hot", 1000 + i // 150 end),
          check.burst("b", 1, function() return "hot", 1016 end),
          check.everywhere("a", 2000), check.everywhere("b", 2000, true),
        },
        compare = "in any order",
      }
    end)
  end)

  local WITH_ROW = [[function(v, row)
    if v then return step(v.n > 0 and both(v, row) or nil) end
    return step(row and row.id)
  end]]
  local LOOKUPS = { "past rows", "deleted rows", "messages older than all rows", "tombstones that survive" }

  it("join_table with a table of the job agrees", function()
    check.agrees(check.ALL, LOOKUPS, function(shape)
      return {
        graph = fill('show(a:join_table("rows", $fn, { as_of = $as_of }))',
          { fn = WITH_ROW, as_of = random(4) == 1 and '"now"' or "nil" }),
        declare = 'tables = { rows = { topic = "rows" } }',
        streams = { "a", "rows" }, in_order = { rows = true }, has_short_keys = true,
        refuses_null_keys = not shape.a, compare = "in order",
      }
    end)
  end)

  it("join_table with a global table by a foreign key agrees", function()
    check.agrees(check.ALL, LOOKUPS, function()
      return {
        graph = fill('show(a:join_table("rows", $fn, { key = function(v) return v and v.n < 7 and $key or nil end }))',
          { fn = WITH_ROW, key = pick { "v.n", "tostring(v.n)" } }),
        declare = 'tables = { rows = { topic = "rows", global = true } }',
        streams = { "a", "rows" }, in_order = { rows = true }, has_short_keys = true, compare = "in order",
      }
    end)
  end)

  local KEYED = "a, b = a:filter(has_key), b:filter(has_key)\n"

  it("join_table with a graph's table agrees, as of the message's time", function()
    check.agrees(check.ALL, LOOKUPS, function(shape)
      local grace_ms = pick { 0, input.MOST_DISORDER_MS, "nil" }
      return {
        graph = KEYED .. fill('show(a:join_table(b:to_table "t"$more, $fn, { grace_ms = $grace }))', {
          fn = WITH_ROW, more = pick { "", ":filter(function(row) return row.n > 2 end)" },
          grace = grace_ms,
        }),
        streams = A_AND_B, in_order = { a = grace_ms == 0, b = true }, keeps_order = true, backlogs = shape.a ~= nil,
        holds_back = shape.a ~= nil, compare = shape.a and "in any order" or "in order",
      }
    end)
  end)

  it("join_table with a graph's table agrees, as of now", function()
    check.agrees(check.ALL, { "deleted rows", "rows replaced by older ones" }, function()
      return { graph = KEYED .. fill('show(a:join_table(b:to_table "t", $fn, { as_of = "now" }))', { fn = WITH_ROW }),
        streams = A_AND_B, compare = "in order" }
    end)
  end)

  it("join_table with a running total after a repartition agrees, as of the message's time", function()
    check.agrees(check.MOVED, { "past rows" }, function()
      return {
        graph = KEYED .. [[show(a:join_table(b:count "c",
          function(v, n) return step(v and v.id .. " " .. (n or 0)) end))]],
        streams = A_AND_B, in_order = { b = true }, backlogs = true, holds_back = true, compare = "in any order",
      }
    end)
  end)

  it("deduplicate agrees", function()
    local features = { "duplicates", "duplicates at the bound", "ids that pass again", "late messages", "null ids",
      "tombstones" }
    check.agrees(check.ALL, features, function(shape)
      return {
        graph = fill('show(a:deduplicate("d", function(v, key) return step((v.n > 0 or not key) and $id or nil) end,\n'
          .. '  { within_ms = $within, grace_ms = $grace, late = "late" }))', {
          id = shape.partitions == 1 and "v.n" or "tostring(key) .. v.n % 2",
          within = random(30),
          grace = (shape.a or random(3) > 1) and random(0, 1) * random(30) or "nil",
        }),
        refuses_null_keys = shape.partitions > 1 and not shape.a,
        compare = "in order",
      }
    end)
  end)
end)
