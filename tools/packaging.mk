# Installing and packaging; docs/install.md describes them.

PREFIX ?= /usr/local
SYSCONFDIR ?= $(if $(filter /usr /usr/local,$(PREFIX)),,$(PREFIX))/etc
PACKAGING_SPEC ?= $(sort $(wildcard packaging/spec/*_spec.lua))

install uninstall: export PREFIX := $(PREFIX)
install uninstall: export SYSCONFDIR := $(SYSCONFDIR)
install uninstall: export DESTDIR := $(DESTDIR)

.PHONY: install uninstall deb test-packaging test-systemd

install: ## Install as tree-agent, and as agent if that name is free; PREFIX, DESTDIR, SYSCONFDIR
	@$(INSTALL_FOR) build
	@$(MAKE) $(IN_PARALLEL) --silent all $(BUILD)/agent.d.lua
	@sh packaging/install.sh install $(BUILD)
	@sh packaging/install.sh link $(BUILD)
	@echo "Installed $$DESTDIR$$PREFIX/bin/tree-agent"

uninstall: ## Remove what install put there, except the policy
	@sh packaging/install.sh uninstall $(BUILD)

deb: ## Make the Debian package tree-agent, in build/
	@$(INSTALL_FOR) build deb
	@$(MAKE) $(IN_PARALLEL) --silent all $(BUILD)/agent.d.lua
	@sh packaging/deb/build.sh $(BUILD)

test-packaging: ## Run the specs of the package, the unit and the Nomad job, or PACKAGING_SPEC=file
	@$(INSTALL_FOR) build test deb packaging
	@$(MAKE) $(IN_PARALLEL) --silent all $(BUILD)/agent.d.lua workloads
	@$(LUAJIT) tools/run_specs.lua $(BUILD)/agent $(SPEC_JOBS) $(PACKAGING_SPEC)

test-systemd: ## Run the package's unit under a real systemd, in the guest
	@$(INSTALL_FOR) build guest deb packaging
	@$(MAKE) $(IN_PARALLEL) --silent all $(BUILD)/agent.d.lua workloads
	@GUEST_EXTRA=packaging/spec/guest/pack.sh sh tools/guest/run.sh $(BUILD) \
		packaging/spec/guest/systemd_spec.lua
