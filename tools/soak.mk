SOAK_SECONDS ?= 600
SOAK_RELOADS ?= 500
SOAK_SOURCE ?= auto

.PHONY: soak

soak: ## Ten minutes of reloads, forks, scrapes and outages; or SOAK_SECONDS=n SOAK_RELOADS=n
	@$(INSTALL_FOR) build test
	@$(MAKE) $(IN_PARALLEL) --silent all workloads
	@SOAK_SECONDS=$(SOAK_SECONDS) SOAK_RELOADS=$(SOAK_RELOADS) SOAK_SOURCE=$(SOAK_SOURCE) \
		$(BUILD)/agent test spec/soak/soak.lua
