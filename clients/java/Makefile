# Maven fetches the libraries and packs the jar. The rest calls the JDK, which starts much sooner.
MVN = mvn --batch-mode --quiet --strict-checksums
JAVAC = javac --release 17 -encoding UTF-8 -g
# The folders are listed too, because a deleted file changes only its folder.
SOURCES := $(shell find src 2>/dev/null)
MAIN = $(filter src/main/%.java,$(SOURCES))
TESTS = $(filter src/test/%.java,$(SOURCES))

.PHONY: build setup lint test test-install

build: target/.compiled

setup:
	@../../scripts/setup.sh java

target/lib/.fetched: pom.xml | setup
	rm -rf target/lib
	$(MVN) dependency:copy-dependencies -DoutputDirectory=target/lib
	@touch $@

target/.compiled: target/lib/.fetched $(SOURCES)
	@rm -rf $@ target/classes target/test-classes
	@touch $@.started
	@$(JAVAC) -cp 'target/lib/*' -d target/classes $(MAIN)
	@$(JAVAC) -cp 'target/classes:target/lib/*' -d target/test-classes $(TESTS)
	@mv $@.started $@

lint: target/lib/.fetched
	@$(JAVAC) -Xlint:all -Werror -cp 'target/lib/*' -d target/lint $(MAIN) $(TESTS)

test: build
	java -cp 'target/classes:target/test-classes:target/lib/*' \
	  org.junit.platform.console.ConsoleLauncher execute --scan-classpath target/test-classes \
	  --fail-if-no-tests --disable-banner --disable-ansi-colors
