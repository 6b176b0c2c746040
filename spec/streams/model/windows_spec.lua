local check = require "spec.streams.model.check"
local input = require "spec.streams.model.input"
local windows = require "spec.streams.model.windows"

local fill, pick, random = check.fill, input.pick, math.random

local SUM = ":aggregate(zero, function(sum, v) return step(sum + v.id * v.id) end, add)"

-- These show the order of a pane's messages, which is not promised where accumulators merge.
local PLAIN_FOLDS = {
  ':aggregate(function() return "" end, function(ids, v) return step(ids .. v.id .. " ") end)',
  ':reduce(function(so_far, v) return step { id = so_far.id .. " " .. v.id } end)',
}
local MERGING_FOLDS = { SUM, ":top(2, function(v) return step(v.n // 2) end, { ties = true })", ":count()" }
local SESSION_FOLDS = {
  SUM, ":top(3, function(v) return step { v.n // 2, -v.id } end, {})", ":count()",
  ":reduce(function(so_far, v) return step { id = so_far.id + v.id } end)",
}

-- `spec` is the window's, with $options for more of them.
local function window_case(shape, spec, fold, grace_ms)
  local has_two_inputs = random(4) == 1 and shape.a == shape.b
  grace_ms = grace_ms or random(0, 1) * random(20)
  return {
    graph = fill('show($source:window("w", neap.$spec)$fold)', {
      source = has_two_inputs and "a:merge(b)" or "a",
      spec = fill(spec, { options = ('late = "late", emit = %s, grace_ms = %s')
        :format(pick { '"updates"', "nil" }, (shape.a or random(3) > 1) and grace_ms or nil) }),
      fold = fold or pick(pick { PLAIN_FOLDS, MERGING_FOLDS }),
    }),
    streams = has_two_inputs and { "a", "b" } or { "a" },
    compare = "in order",
    refuses_null_keys = shape.partitions > 1 and not shape.a,
  }
end

local function with_usual(...)
  return { "late messages", "tombstones", "null keys", "null keys that are bad records", "panes by the watermark",
    "panes at the end", "updates", "panes with no updates", ... }
end

describe("against a brute-force model,", function()
  it("tumbling windows agree", function()
    check.agrees(check.ALL, with_usual(), function(shape)
      return window_case(shape, ("tumbling(%d, { $options })"):format(random(5, 40)))
    end)
  end)

  it("hopping windows agree", function()
    check.agrees(check.ALL, with_usual "messages that miss some windows", function(shape)
      local length = random(10, 40)
      return window_case(shape, ("hopping(%d, %d, { $options })"):format(length, random(3, length)))
    end)
  end)

  it("sessions agree", function()
    check.agrees(check.ALL, with_usual "sessions that merge", function(shape)
      return window_case(shape, ("session(%d, { $options })"):format(random(3, 25)), pick(SESSION_FOLDS))
    end)
  end)

  for how, folds in pairs { ["that merge"] = MERGING_FOLDS, ["that fold each pane anew"] = PLAIN_FOLDS } do
    it(("sliding windows %s agree"):format(how), function()
      local features = with_usual("messages that miss some windows", "windows that start after their message")
      check.agrees(check.ALL, features, function(shape, seed)
        -- Long windows are merged from stretches of several lengths.
        local scale, fold = pick { 1, 9, 200 }, folds[seed // 2 % #folds + 1]
        local case = window_case(shape, ("sliding(%d, { $options })"):format(random(0, 40 * scale)), fold,
          random(0, 1) * random(20 * scale))
        function case.time_of(time) return time * scale + random(0, scale - 1) end
        return case
      end)
    end)
  end

  -- The times are on a grid of quarters of an hour or just before it, and span some windows around the change.
  it("calendar windows agree", function()
    local units, features = { { "hour", 0.1 }, { "day", 2 }, { "week", 12 }, { "month", 36 } }, with_usual()
    for _, unit in ipairs(units) do table.insert(features, unit[1] .. "s in which the clocks change") end
    check.agrees(check.FEW, features, function(shape, seed)
      local change, unit, quarters = pick(windows.CLOCK_CHANGES), table.unpack(units[seed % #units + 1])
      local spec = ("calendar(%q, { zone = %q, $options })"):format(unit, change.zone)
      local case = window_case(shape, spec, nil, math.floor(random(0, 1) * random(20) * quarters) * 900000)
      function case.time_of(time)
        return change.at_ms + math.floor((time - input.START_MS - 120) * quarters) * 900000 - random(0, 1)
      end
      return case
    end)
  end)

  it("more windows than close in a step agree", function()
    check.agrees_when_hot(function(shape)
      local spec = pick { "tumbling(10", "hopping(20, 10", "session(10", "sliding(10" }
      return {
        graph = check.with_window(('a:window("w", neap.%s, { grace_ms = 5, late = "late" })):count()'):format(spec)),
        holds_back = "other",
        bursts = { check.burst("a", 1100 * shape.partitions + 500, function(i) return "k" .. i, 1000 + i % 3 end),
          check.everywhere("a", 1100, true) },
        compare = "in order",
      }
    end)
  end)
end)
