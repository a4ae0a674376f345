# What is made from the doc comments: the text of help(), the reference, and definitions for editors.

# As a chunk and not a file, since root refuses a file in another user's clone.
WRITE_MANUAL = $(BUILD)/agent eval --source procfs -- "$$(cat tools/reference.lua)"

.PHONY: reference lint-reference

reference: $(BUILD)/reference.md $(BUILD)/agent.d.lua ## Write docs/reference.md and build/agent.d.lua
	@cp $< docs/reference.md

lint-reference: $(BUILD)/reference.md
	@cmp -s $< docs/reference.md || { echo 'docs/reference.md is stale; run "make reference"'; exit 1; }

$(ANNOTATIONS): tools/annotations.lua $(LUA_SOURCES) $(wildcard lua/types/*.lua)
	@mkdir -p $(@D)
	@$(LUAJIT) $^ > $@

$(BUILD)/reference.md: $(BUILD)/agent tools/reference.lua
	@$(WRITE_MANUAL) markdown > $@

$(BUILD)/agent.d.lua: $(BUILD)/agent tools/reference.lua
	@$(WRITE_MANUAL) definitions > $@
