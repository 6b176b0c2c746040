-- A join whose entries the release stored, one for each key, and which this build goes on with. It takes a site as
-- spec/upgrade/handover.lua describes.
local command = require "spec.support.command"
local compare_lines = require "spec.support.compare_lines"
local json = require("neap").json

local START_MS = 1700000000000
local KEYS = 2400 -- More for each task than it handles in a step.

local stored_join = { KEYS = KEYS }

stored_join.descriptor = {
  streams = [[
    return function(graph)
      local events = graph:input("input", { timestamp = function(event) return event.time end })
        :partition_by("by-key", function(event) return event.key end)
      local function side(name) return events:filter(function(event) return event.side ~= name end) end
      side "right":join("pairs", side "left", function(left, right, key, meta)
        return left.name and right.name and ("%s + %s of %s at %d"):format(left.name, right.name, key, meta.timestamp)
      end, { ttl_ms = 10000, grace_ms = 5000 }):send_to "output"
    end]],
  outputs = { output = { value = "string" } },
}

local function key_of(number)
  return (number % 5 == 0 and ("long"):rep(150) or "") .. number
end

-- For each key that `wanted(number)` picks, an event on its stored side or on the other.
local function feed(site, name, is_stored_side, time, wanted)
  local lines = { [0] = {}, {} }
  for number = 1, KEYS do
    local side = (number % 2 == 0) == is_stored_side and "left" or "right"
    if not wanted or wanted(number) then
      table.insert(lines[number // 7 % 2],
        json.encode { key = key_of(number), side = side, name = name .. number, time = START_MS + time + number })
    end
  end
  for partition = 0, 1 do site.feed(partition, lines[partition]) end
end

local function run(site, build)
  local result = command.run({ "run", site.folder, site.arguments, "--state-dir", site.state, "--until", "caught-up" },
    { program = build.program, env = { LD_LIBRARY_PATH = build.library_path } })
  assert(result.status == 0, result.stderr)
end

-- Raises unless each entry meets the partners within its bound, and none once it has expired. `between` runs after
-- the release has.
function stored_join.check(site, builds, between)
  feed(site, "stored-", true, 0)
  run(site, builds.release)
  if between then between() end

  -- A third of the entries are never asked for, and have to expire all the same.
  local function is_asked_for(number) return number % 3 > 0 end
  local expected = {}
  for _, partner in ipairs { { "near-", 3000 }, { "edge-", 9999 } } do
    feed(site, partner[1], false, partner[2], is_asked_for)
    for number = 1, KEYS do
      local names = { "stored-" .. number, partner[1] .. number }
      expected[#expected + 1] = is_asked_for(number) and ("%s + %s of %s at %d")
        :format(names[1 + number % 2], names[2 - number % 2], key_of(number), START_MS + partner[2] + number) or nil
    end
  end
  feed(site, "beyond-", false, 10000, is_asked_for)
  for partition = 0, 1 do site.feed(partition, { json.encode { key = "tick", time = START_MS + 50000 } }) end
  run(site, builds.current)
  compare_lines("the pairs", expected, site.output())

  -- A late message would still meet an entry that was left.
  feed(site, "late-", false, 1, function(number) return number % 11 == 0 end)
  run(site, builds.current)
  compare_lines("the pairs, once the entries have expired", expected, site.output())
end

return stored_join
