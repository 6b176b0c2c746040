local command = require "spec.support.command"
local native = require "neap.native"
local neap = require "neap"
local script = require "spec.support.script"
local mentions, failure = script.mentions, script.failure
local floor, parse = neap.time.floor, neap.time.parse

local HOUR = 3600 * 1000
-- Midnights that are skipped, repeated or undone; skipped and repeated days; odd shifts; summer time that is negative.
local ZONES = os.getenv "NEAP_ZONES" or [[America/New_York America/Sao_Paulo America/Havana America/St_Johns
  America/Juneau America/Nuuk Pacific/Apia Pacific/Chatham Australia/Lord_Howe Asia/Kathmandu Africa/Casablanca
  Africa/Monrovia Europe/Dublin Antarctica/Troll Europe/Berlin Europe/Moscow Asia/Tehran Asia/Pyongyang
  America/Caracas Pacific/Kiritimati]]

-- Plain comparisons, since luassert would take most of the time.
local function check_text(zone, kind, ms, text)
  local format, plain = neap.time.format, { zone = zone, format = "%F %T.%f" }
  if kind == "reads" then return parse(text, plain) == ms and parse(text, { zone = zone }) == ms end
  local full, named = { zone = zone, format = "%F %T.%f|%z|%Z" }, { zone = zone, format = "%F %T.%f|%Z" }
  local by_name = parse(text:gsub("|.-|", "|"), named) -- A zone may change its offset and keep its abbreviation.
  return format(ms, full) == text and parse(text, full) == ms and parse(format(ms, { zone = zone })) == ms
    and (by_name == ms or by_name < ms and format(by_name, named) == format(ms, named))
end

describe("the calendar", function()
  after_each(command.clean_up)

  it("agrees with Python's zoneinfo on periods and texts around every transition of 20 awkward zones", function()
    local peer <close> = assert(io.popen("python3 spec/time/calendar_cases.py " .. ZONES:gsub("%s+", " ")))
    local periods, texts = 0, 0
    for line in peer:lines() do
      local zone, unit, starts = line:match "(%S+) (%S+) ?(.*)"
      if unit == "shows" or unit == "reads" then
        local ms, text = starts:match "(%S+) (.*)"
        if not check_text(zone, unit, tonumber(ms), text) then error("against: " .. line) end
        starts, texts = "", texts + 1
      end
      local start_ms
      for second in starts:gmatch "%S+" do
        local end_ms = tonumber(second) * 1000
        for _, ms in ipairs(start_ms and { start_ms, (start_ms + end_ms) // 2, start_ms + 61000, end_ms - 1 } or {}) do
          ms = math.min(ms, end_ms - 1)
          local from, to = floor(ms, unit, zone), end_ms
          if unit ~= "year" then from, to = native.calendar(unit, zone)(ms) end
          if from ~= start_ms or to ~= end_ms or floor(ms, unit, zone) ~= from then
            error(("%d is in [%d, %d), against: %s"):format(ms, from, to, line))
          end
        end
        start_ms, periods = end_ms, periods + 1
      end
    end
    assert.is_true(periods > 20000, periods)
    assert.is_true(texts > 10000, texts)
  end)

  it("has days of 23 and 25 hours, and two periods for an hour that is repeated", function()
    local day, hour = native.calendar("day", "America/New_York"), native.calendar("hour", "America/New_York")
    local spring, autumn = parse "2024-03-10T00:00:00-05:00", parse "2024-11-03T00:00:00-04:00"
    assert.are.same({ spring, spring + 23 * HOUR }, { day(spring + 22 * HOUR) })
    assert.are.same({ autumn, autumn + 25 * HOUR }, { day(autumn) })
    assert.are.same({ autumn + 25 * HOUR, autumn + 49 * HOUR }, { day(autumn + 25 * HOUR) })
    assert.are.same({ autumn + HOUR, autumn + 2 * HOUR }, { hour(parse "2024-11-03T01:30:00-04:00") })
    assert.are.same({ autumn + 2 * HOUR, autumn + 3 * HOUR }, { hour(parse "2024-11-03T01:30:00-05:00") })
  end)

  it("is UTC's by default, and rounds down before 1970 too", function()
    for unit, start in pairs {
      second = "1969-11-14T22:13:20Z", minute = "1969-11-14T22:13:00Z", hour = "1969-11-14T22:00:00Z",
      day = "1969-11-14T00:00:00Z", week = "1969-11-10T00:00:00Z", month = "1969-11-01T00:00:00Z",
      year = "1969-01-01T00:00:00Z",
    } do
      assert.are.equal(parse(start), floor(parse "1969-11-14T22:13:20.5Z", unit), unit)
    end
    assert.are.equal(-1000, floor(-0.5, "second"))
  end)

  it("tiles the most distant times, and stops at the ends of the integers", function()
    for _, unit in ipairs { "hour", "day", "week", "month" } do
      local period = native.calendar(unit, "Australia/Lord_Howe")
      for _, ms in ipairs { 1 << 50, 1 << 60, -(1 << 60), math.maxinteger - (1 << 33), math.mininteger + (1 << 33) } do
        local from, to = period(ms)
        assert.is_true(from <= ms and ms < to and to - from <= 745 * HOUR)
        assert.are.same({ from, to }, { select(2, period(from - 1)), (period(to)) })
      end
      assert.are.equal(math.maxinteger, select(2, period(math.maxinteger)))
      assert.are.equal(math.mininteger, (period(math.mininteger)))
    end
  end)

  it("refuses an unknown unit or zone, and names the nearest", function()
    local function problem(...)
      local period, text = native.calendar(...)
      assert.is_nil(period)
      return text
    end
    mentions(problem "days", '"hour", "day", "week" or "month", but is "days"')
    mentions(problem "minute", 'but is "minute"')
    mentions(problem(), "but is nil")
    mentions(problem("day", 2), "an IANA name")
    mentions(problem("day", "UTC\0"), "an IANA name")
    for _, zone in ipairs { "Europe/Berln", "europe/berlin", "berlin" } do
      mentions(problem("day", zone), "no time zone", zone, '"Europe/Berlin"')
    end
    mentions(failure(floor, 0, "day", "Mars"), "neap.time.floor: there is no time zone")
    mentions(failure(floor, 0, "fortnight"), '"month" or "year"')
    mentions(failure(floor, "0", "day"), "number expected")
    for _, ms in ipairs { 0 / 0, 1e300 } do mentions(failure(floor, ms, "day"), "too large for a time") end
  end)

  it("takes no path for a zone, and nothing that depends on the machine", function()
    for _, zone in ipairs { "", "/usr/share/zoneinfo/UTC", "Europe/../UTC", "Europe//Berlin", "Europe", "localtime",
      "posixrules", "right/UTC", "file:UTC", "Fixed/UTC+01:00:00", "+01:00/../UTC", ("A"):rep(5000) } do
      mentions(failure(floor, 0, "day", zone), "there is no time zone")
    end
  end)

  it("ignores TZ and TZDIR", function()
    local folder = command.folder { ["floor_spec.lua"] = [[
      it("floors", function()
        local floor = require("neap").time.floor
        assert.are.same({ 0, -3600000 }, { floor(1, "day"), floor(1, "day", "Europe/Berlin") })
      end)]] }
    local env = { TZ = "Asia/Tokyo", TZDIR = folder }
    local result = command.run({ "test", "floor_spec.lua" }, { cwd = folder, env = env })
    assert.matches("1 success / 0 failures", result.stdout)
  end)
end)
