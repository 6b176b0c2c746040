local command = require "spec.support.command"
local neap = require "neap"
local script = require "spec.support.script"
local mentions, failure = script.mentions, script.failure
local parse, format = neap.time.parse, neap.time.format

describe("neap.time.parse", function()
  -- The numbers are from GNU date.
  for text, ms in pairs {
    ["1970-01-01T00:00:00Z"] = 0,
    ["2024-01-31T12:00:00Z"] = 1706702400000,
    ["2024-01-31t12:00:00.5z"] = 1706702400500,
    ["2024-01-31 12:00:00.123999999999999-00:00"] = 1706702400123,
    ["2024-01-31T17:30:00+05:30"] = 1706702400000,
    ["2024-01-31T08:30:00-0330"] = 1706702400000,
    ["2024-02-01T02:00:00+14"] = 1706702400000,
    ["2000-02-29T00:00:00Z"] = 951782400000,
    ["1969-12-31T23:59:59.9999Z"] = -1,
    ["2016-12-31T23:59:60.5Z"] = 1483228799999,
    ["0000-01-01T00:00:00Z"] = -62167219200000,
    ["9999-12-31T23:59:59.999Z"] = 253402300799999,
  } do
    it("reads " .. text, function() assert.are.equal(ms, neap.time.parse(text)) end)
  end

  for cause, texts in pairs {
    ["has no offset from UTC"] = { "2024-01-31T12:00:00", "2024-01-31 12:00:00.5" },
    ["a day that its month does not have"] = { "2023-02-29T00:00:00Z", "1900-02-29T00:00:00Z", "2024-04-31T00:00:00Z" },
    ["is not RFC 3339"] = {
      "", "1706702400", "2024-01-31", "2024-1-31T12:00:00Z", "2024-13-01T00:00:00Z", "2024-01-00T00:00:00Z",
      "2024-01-31T24:00:00Z", "2024-01-31T12:60:00Z", "2024-01-31T12:00:61Z", "2024-01-31T12:00:00.Z",
      "2024-01-31T12:00:00+24:00", "2024-01-31T12:00:00+01:", "2024-01-31T12:00:00+1", "2024-01-31T12:00:00Z ",
      " 2024-01-31T12:00:00Z", "2024-01-31T12:00:00Z\0", "2024-01-31\00012:00:00Z", "12024-01-31T12:00:00Z",
    },
  } do
    it("says of a text: " .. cause, function()
      for _, text in ipairs(texts) do mentions(failure(neap.time.parse, text), cause) end
    end)
  end

  it("names the option that would read the text, if one would", function()
    for _, text in ipairs { "2024-01-31", "2024-01-31T12:00Z" } do
      mentions(failure(parse, text), "`format` reads other forms")
      mentions(failure(parse, text, { zone = "UTC" }), "`format` reads other forms")
    end
    mentions(failure(parse, "2024-01-31T12:00:00"), "`zone` says whose local time it is")
    assert.is_nil(failure(parse, "2023-02-29T00:00:00Z"):find("`", 1, true))
  end)

  it("takes only text, and only its own options", function()
    mentions(failure(neap.time.parse, 1706702400), "string expected")
    mentions(failure(neap.time.parse, neap.json.null), "neap.json.null")
    mentions(failure(parse, "2024", "%Y"), "options expected, got string", "`format` and `zone`")
    mentions(failure(parse, "2024", { tz = "UTC" }), "unknown option 'tz'")
    mentions(failure(parse, "2024", { format = 1 }), "`format` must be a string")
  end)
end)

describe("neap.time.parse, given a zone,", function()
  local BERLIN = { zone = "Europe/Berlin" }

  it("takes text with no offset for a local time, and keeps the offset of any other", function()
    assert.are.equal(parse "2024-01-31T11:00:00.25Z", parse("2024-01-31 12:00:00.25", BERLIN))
    assert.are.equal(parse "2024-01-31T12:00:00Z", parse("2024-01-31T12:00:00Z", BERLIN))
    mentions(failure(parse, "2024-02-30 12:00:00", BERLIN), "a day that its month does not have")
  end)

  it("gives a skipped or repeated time the offset from before the change", function()
    assert.are.equal(parse "2024-03-31T03:30:00+02:00", parse("2024-03-31 02:30:00", BERLIN))
    assert.are.equal(parse "2024-10-27T02:30:00+02:00", parse("2024-10-27 02:30:00", BERLIN))
  end)

  it("takes only the abbreviation that the zone has at that time", function()
    local options = { zone = "Europe/Berlin", format = "%F %R %Z" }
    assert.are.equal(parse "2024-10-27T02:30:00+01:00", parse("2024-10-27 02:30 CET", options))
    assert.are.equal(parse "2024-10-27T02:30:00Z", parse("2024-10-27 02:30 GMT", options))
    mentions(failure(parse, "2024-07-01 12:00 CET", options), "which is CEST")
    mentions(failure(parse, "2024-01-01 12:00 EST", { format = "%F %R %Z" }), "which is UTC; set `zone`")
  end)

  it("refuses one that is unknown or a path, as neap.time.format does", function()
    for _, zone in ipairs { "Mars", "/usr/share/zoneinfo/UTC", "Europe/../UTC", "localtime", "" } do
      mentions(failure(parse, "2024-01-31T12:00:00Z", { zone = zone }), "neap.time.parse: there is no time zone")
      mentions(failure(format, 0, { zone = zone }), "neap.time.format: there is no time zone")
    end
    mentions(failure(format, 0, { zone = 1 }), "an IANA name")
  end)
end)

describe("a zone", function()
  local function refusal(zone) return failure(format, 0, { zone = zone }) end

  it("may be a fixed offset", function()
    for zone, text in pairs {
      ["+05:30"] = "1970-01-01T05:30:00.000+05:30", ["+0530"] = "1970-01-01T05:30:00.000+05:30",
      ["-08"] = "1969-12-31T16:00:00.000-08:00", ["-00:30"] = "1969-12-31T23:30:00.000-00:30",
      ["+00:00"] = "1970-01-01T00:00:00.000Z", Z = "1970-01-01T00:00:00.000Z",
    } do
      assert.are.equal(text, format(0, { zone = zone }))
      assert.are.equal(0, parse(text:sub(1, 19), { zone = zone }))
      local named = { zone = zone, format = "%F %T %Z" }
      assert.are.equal(0, parse(format(0, named), named))
    end
    assert.are.equal(parse "2024-01-31T00:00:00+05:30", neap.time.floor(parse "2024-01-30T18:30:00Z", "day", "+05:30"))
  end)

  it("is no offset after a name, whose sign could mean either side", function()
    for _, zone in ipairs { "UTC+2", "GMT-05:00", "Etc/GMT+15" } do mentions(refusal(zone), "west in POSIX") end
  end)

  it("is suggested only for a slip, and never one with other clocks", function()
    for _, zone in ipairs { "", "PST", "IST", "Asia/Mumbai", "+5:30", "+24:00", "+05:30 ", "Etc/GMT2" } do
      mentions(refusal(zone), 'give an IANA name, such as "Europe/Berlin", or an offset')
    end
    mentions(refusal "America/New York", "did you mean", '"America/New_York"')
    mentions(refusal "utc", "did you mean", 'UTC"')
  end)

  it("is private in an error, as a unit is, since a message may have supplied it", function()
    for _, problem in ipairs { refusal "Asia/Toky", failure(neap.time.floor, 0, "Toky") } do
      mentions(problem, "Toky")
      assert.is_nil(problem:gsub("\u{FDD0}.-\u{FDD1}", ""):find "Toky")
    end
  end)
end)

describe("neap.time.parse, given a format,", function()
  for _, case in ipairs {
    { "%d/%b/%Y:%T %z", "10/Oct/2000:13:55:36 -0700", "2000-10-10T20:55:36Z" },
    { "%a, %d %b %Y %T %Z", "Sun, 06 Nov 1994 08:49:37 GMT", "1994-11-06T08:49:37Z" },
    { "%a %b %d %Y %T GMT%z", "Wed Jan 31 2024 13:00:00 GMT+0100", "2024-01-31T12:00:00Z" },
    { "%c", "Fri Feb  2 01:02:03 2024", "2024-02-02T01:02:03Z" },
    { "%F %T,%f", "2024-01-31 12:00:00,123999", "2024-01-31T12:00:00.123Z" },
    { "%Y%m%d%H%M%S%3f", "20240131120000050", "2024-01-31T12:00:00.05Z" },
    { "%B %d, %Y %I:%M %p", "MAY 5, 2024 12:07 am", "2024-05-05T00:07:00Z" },
    { "%D %r", "1/2/69 12:00:00 PM", "1969-01-02T12:00:00Z" },
    { "%d.%m.%y", "29.2.68", "2068-02-29T00:00:00Z" },
    { "%Y-%j", "2024-366", "2024-12-31T00:00:00Z" },
    { "%Y-%m", "0000-03", "0000-03-01T00:00:00Z" },
    { "%Y年%m月%d日 100%%", "2024年1月31日 100%", "2024-01-31T00:00:00Z" },
    { "%F %T%z", "2016-12-31 23:59:60+00", "2016-12-31T23:59:59.999Z" },
    { "%s", "1706702400", "2024-01-31T12:00:00Z" },
    { "%s.%f", "-0.2501", "1969-12-31T23:59:59.749Z" },
  } do
    it("reads " .. case[2], function() assert.are.equal(parse(case[3]), parse(case[2], { format = case[1] })) end)
  end

  for _, case in ipairs {
    { "%F", "2023-02-29", "a day that its month does not have" },
    { "%F", "2024-02-30", "a day that its month does not have" },
    { "%Y %j", "2023 366", "a day that its year does not have" },
    { "%F", "2024-13-01", "wants the month (01 to 12) at byte 6" },
    { "%F", "24-01-31", "wants the year (0000 to 9999) at byte 1" },
    { "%Y%m%d", "2024111", "wants the day (01 to 31) at byte 7" },
    { "%F", "2024/01/31", "wants '-' at byte 5" },
    { "%F", "2024-01-31\0", "wants the end at byte 11" },
    { "%F %T", "2024-01-31", "the text ends where the format wants a space" },
    { "%F %T", "2024-01-31 24:00:00", "wants the hour (00 to 23) at byte 12" },
    { "%F %T.%3f", "2024-01-31 12:00:00.5", "a fraction with all its digits" },
    { "%F %R%z", "2024-01-31 12:00+1", "an offset" },
    { "%F %R%z", "2024-01-31 12:00+01:60", "an offset" },
    { "%b %Y", "Okt 2024", "a month's English name at byte 1" },
    { "%a %F", "Mon 2024-01-31", "weekday is not that of its date" },
    { "%F %H %p", "2024-01-31 03 PM", "does not fit its hour" },
    { "%s", "1706702400000", "wants the end" },
    { "%b %d %T", "Jan 31 12:00:00", "the format has no year" },
    { "%Y-%M-%d", "2024-01-31", "the format has the day, but not the month" },
    { "%F %H:%m", "2024-01-31 12:05", "%m is the month, and %M the minute" },
    { "%F %R:%s", "2024-01-31 12:05:09", "%S is the second of a minute" },
    { "%F %I:%M", "2024-01-31 03:00", "no %p" },
    { "%G-%V", "2024-05", "%G, which can be written but not read" },
  } do
    it(("says of %s: %s"):format(case[1], case[3]), function()
      local problem = failure(parse, case[2], { format = case[1] })
      mentions(problem, "neap.time.parse: ", case[3])
      assert.is_nil(problem:find(case[2], 1, true))
    end)
  end
end)

describe("neap.time.format", function()
  after_each(command.clean_up)

  it("writes RFC 3339 in UTC, always with milliseconds", function()
    for ms, text in pairs {
      [0] = "1970-01-01T00:00:00.000Z", [-1] = "1969-12-31T23:59:59.999Z", [-0.5] = "1969-12-31T23:59:59.999Z",
      [neap.decimal "1706702400050"] = "2024-01-31T12:00:00.050Z", [-62167219200000] = "0000-01-01T00:00:00.000Z",
      [253402300799999] = "9999-12-31T23:59:59.999Z",
    } do
      assert.are.equal(text, format(ms))
    end
  end)

  it("keeps the instant where a zone's offset has seconds", function()
    assert.are.equal("1969-12-31T23:16:00.000-00:44", format(0, { zone = "Africa/Monrovia" }))
    assert.are.equal("23:15:30 -004430", format(0, { zone = "Africa/Monrovia", format = "%T %z" }))
  end)

  it("agrees with GNU date on every directive that it has", function()
    local directives = "%A %B %C %D %F %G %H %I %M %P %R %S %T %U %V %W %X %Y %Z %a %b %c %d %e %g %h %j %k %l %m %p "
      .. "%r %s %t %u %w %x %y %z %:z %-d %_m %0e %^b %%"
    for _, second in ipairs { 0, -86400 * 365, 1609459199, 1706702400, 1735516800, 4102444800 } do
      local peer = command.run({ "-d", "@" .. second, "+" .. directives },
        { program = "date", env = { TZ = "America/St_Johns", LC_ALL = "C" } })
      assert.are.equal(peer.stdout, format(second * 1000, { format = directives .. "%n", zone = "America/St_Johns" }))
    end
  end)

  it("writes fractions of any width, and four digits of a year", function()
    assert.are.equal("0 05 057 057000 057000000", format(57, { format = "%1f %2f %3f %f %9f" }))
    assert.are.equal("0033-04-03\0", format(parse "0033-04-03T00:00:00Z", { format = "%F\0" }))
    assert.are.same({ "-1.250", "-2" }, { format(-1250, { format = "%s.%3f" }), format(-1250, { format = "%s" }) })
  end)

  it("refuses a time outside the years 0 to 9999, or no time", function()
    for _, ms in ipairs { -62167219200001, 253402300800000, 1706702400000000, math.maxinteger, math.mininteger } do
      mentions(failure(format, ms, { zone = "UTC" }), "outside the years 0 to 9999")
    end
    mentions(failure(format, 0 / 0), "no number")
    mentions(failure(format), "number expected")
  end)

  it("refuses a format that is not strftime's, as neap.time.parse does", function()
    for wrong, cause in pairs {
      ["yyyy-MM-dd"] = "has no directive", [""] = "has no directive", ["%Y %"] = "'%' at byte 4",
      ["%T.%L"] = "milliseconds are %3f", ["%99Y"] = "'%99' at byte 1", [("%Y"):rep(501)] = "longer than 1000",
    } do
      mentions(failure(format, 0, { format = wrong }), cause)
      mentions(failure(parse, "2024", { format = wrong }), cause)
    end
  end)

  it("ignores TZ and the locale, as neap.time.parse does", function()
    local folder = command.folder { ["time_spec.lua"] = [[
      it("is the same", function()
        assert(os.setlocale "" and os.date("%A", 0) == "Jeudi")
        local time, options = require("neap").time, { format = "%A %F %T %Z" }
        assert.are.equal("Wednesday 2024-01-31 12:00:00 UTC", time.format(1706702400000, options))
        assert.are.equal(1706702400000, time.parse("Wednesday 2024-01-31 12:00:00 UTC", options))
        assert.are.equal("1706702400", time.format(1706702400000, { format = "%s" }))
      end)]], source = 'LC_TIME\nday "Di";"Lu";"Ma";"Me";"Jeudi";"Ve";"Sa"\nEND LC_TIME\n' }
    command.shell("localedef -c -i ./source ./fr", { cwd = folder }) -- It warns of all that the source leaves out.
    -- glibc leaks a copy of LOCPATH before main starts.
    local env = { TZ = "Asia/Tokyo", LOCPATH = folder, LC_TIME = "fr", LC_ALL = "", LANG = "C",
                  LSAN_OPTIONS = "detect_leaks=0" }
    local result = command.run({ "test", "time_spec.lua" }, { cwd = folder, env = env })
    assert.matches("1 success / 0 failures", result.stdout)
  end)
end)
