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
