local neap = require "neap"
local script = require "spec.support.script"
local mentions, failure = script.mentions, script.failure

describe("neap.get", function()
  after_each(script.close_all)

  local order = neap.json.decode '{"user":{"name":"Ann","bot":false,"tag":null},"items":[{"n":2},null],"7":"text"}'

  it("follows a path through objects and lists", function()
    assert.are.equal("Ann", neap.get(order, "user.name"))
    assert.is_false(neap.get(order, "user.bot"))
    assert.are.equal(order.user, neap.get(order, "user"))
    assert.are.same({ 2, "text" }, { neap.get(order, "items.1.n"), neap.get(order, "7") })
  end)

  it("gives nil for anything missing, null or no table on the way", function()
    for path in ("nope nope.x user.tag user.tag.x user.name.len user.bot.x items.2 items.3.n items.0x1"):gmatch "%S+" do
      assert.is_nil(neap.get(order, path), path)
    end
    for _, value in ipairs { neap.json.null, "text", 1, neap.decimal(1) } do assert.is_nil(neap.get(value, "round")) end
    assert.is_nil(neap.get(nil, "user"))
  end)

  it("reads an envelope too", function()
    assert.are.equal("commands", script.run(script.start(), "neap.get(envelope, 'stream')"))
  end)

  it("refuses what is no path, whatever the value", function()
    for _, path in ipairs { "", ".a", "a.", "a..b" } do mentions(failure(neap.get, nil, path), "names with dots") end
    mentions(failure(neap.get, order), "string expected")
  end)
end)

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

  it("takes only text, and no options", function()
    mentions(failure(neap.time.parse, 1706702400), "string expected")
    mentions(failure(neap.time.parse, neap.json.null), "neap.json.null")
    mentions(failure(neap.time.parse, "2024-01-31T12:00:00Z", { zone = "Europe/Berlin" }), "only RFC 3339")
  end)
end)
