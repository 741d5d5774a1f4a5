# Maven fetches the libraries and packs the jars. The rest calls the JDK, which starts much sooner.
MVN = mvn --batch-mode --quiet --strict-checksums
JAVAC = javac --release 17 -encoding UTF-8 -g
# A short run would spend more on the optimizing compiler than it gains.
JAVA = java -XX:TieredStopAtLevel=1 -XX:+UseSerialGC
# The folders are listed too, because a deleted file changes only its folder.
SOURCES := $(shell find src)
MAIN = $(filter src/main/%.java,$(SOURCES))
TESTS = $(filter src/test/%.java,$(SOURCES))
STARTER_SOURCES := $(shell find starter/src)
STARTER_JAVA = $(filter %.java,$(STARTER_SOURCES))
# The starter is compiled against the oldest Spring Boot, and the example has the newest.
OLDEST_BOOT = 3.2.0
NEWEST_BOOT = 4.2.0
BOOT_MATRIX = $(OLDEST_BOOT) 3.5.16 $(NEWEST_BOOT)
BOOT = $(OLDEST_BOOT)
STARTER_PATH = target/classes:target/test-classes:target/boot/$(BOOT)/*
EXAMPLE = ../../examples/spring
EXAMPLE_JAR = $(EXAMPLE)/target/ticket-sale.jar
TEST_URL = redis://127.0.0.1:$(or $(DLOCK_TEST_PORT),$(error Set DLOCK_TEST_PORT to a server's port))
# Versions of Lettuce and Jedis. The first pair is the oldest, and the pom has the newest.
MATRIX = 6.3.0.RELEASE_5.0.0 6.4.2.RELEASE_6.0.0 7.0.0.RELEASE_7.0.0
LIB = target/lib
JUNIT = org.junit.platform.console.ConsoleLauncher execute --fail-if-no-tests --details summary \
  --disable-banner --disable-ansi-colors
URL ?= redis://127.0.0.1:6379

.DELETE_ON_ERROR:
.PHONY: build setup install lint test test-install run-test run-test-starter run-test-example \
  run-test-install test-matrix run-test-matrix example example-jar

build: target/.compiled

setup:
	@../../scripts/setup.sh java

target/lib/.fetched: pom.xml | setup
	rm -rf target/lib
	$(MVN) dependency:copy-dependencies -DoutputDirectory=target/lib
	@touch $@

target/matrix/%/.fetched: pom.xml | setup
	rm -rf $(@D)
	$(MVN) dependency:copy-dependencies -DoutputDirectory=$(@D) \
	  -Dlettuce.version=$(word 1,$(subst _, ,$*)) -Djedis.version=$(word 2,$(subst _, ,$*))
	@touch $@

# The stamp has the time of the start, so that an edit during the build is not missed.
target/.compiled: target/lib/.fetched $(SOURCES)
	@rm -rf $@ target/classes target/test-classes
	@touch $@.started
	@$(JAVAC) -cp 'target/lib/*' -d target/classes $(MAIN)
	@$(JAVAC) -cp 'target/classes:target/lib/*' -d target/test-classes $(TESTS)
	@mv $@.started $@

# Maven works on a copy, or it would replace the classes under the drivers that are running.
define install
rm -rf target/package && mkdir -p target/package/src target/package/starter/src
cp pom.xml target/package && cp -R src/main target/package/src
cp starter/pom.xml target/package/starter && cp -R starter/src/main target/package/starter/src
$(MVN) --file target/package/pom.xml install
$(MVN) --file target/package/starter/pom.xml install
endef

install: | setup
	$(install)

# Maven must find the client's jar, which the example's rule installs.
target/boot/%/.fetched: starter/pom.xml | $(EXAMPLE_JAR)
	rm -rf $(@D)
	$(MVN) --file starter/pom.xml dependency:copy-dependencies -Dboot.version=$* \
	  -DexcludeGroupIds=dlock '-DoutputDirectory=$(CURDIR)/$(@D)'
	@touch $@

target/.starter-compiled: override BOOT = $(OLDEST_BOOT)
target/.starter-compiled: target/.compiled target/boot/$(OLDEST_BOOT)/.fetched $(STARTER_SOURCES)
	@rm -rf $@ target/starter-classes
	@touch $@.started
	@$(JAVAC) -parameters -cp '$(STARTER_PATH)' -d target/starter-classes $(STARTER_JAVA)
	@cp -R starter/src/main/resources/. starter/src/test/resources/. target/starter-classes
	@mv $@.started $@

$(EXAMPLE_JAR): pom.xml starter/pom.xml $(EXAMPLE)/pom.xml $(shell find $(EXAMPLE)/src) \
    $(filter src/main% starter/src/main%,$(SOURCES) $(STARTER_SOURCES)) | setup
	$(install)
	rm -rf $(EXAMPLE)/target
	$(MVN) --file $(EXAMPLE)/pom.xml -Dmaven.test.skip package

# The example's pom has the same options for the compiler.
lint: target/.compiled target/boot/$(BOOT)/.fetched $(EXAMPLE_JAR)
	@../../scripts/setup.sh shellcheck
	@rm -rf target/lint
	@$(JAVAC) -Xlint:all -Xdoclint:all,-missing -Werror -cp 'target/lib/*' -d target/lint \
	  $(MAIN) $(TESTS) install-test/WithJedis.java install-test/WithLettuce.java
	@$(JAVAC) -Xlint:all -Xdoclint:all,-missing -Werror -cp '$(STARTER_PATH)' -d target/lint \
	  $(STARTER_JAVA)
	$(MVN) checkstyle:check
	shellcheck driver install-test/run install-test/sale/run

# Each of these has a server of its own, with a fresh build of the module.
test:
	@../../scripts/with-server.sh $(MAKE) run-test run-test-example

test-install:
	@../../scripts/with-server.sh $(MAKE) run-test-install

test-matrix:
	@../../scripts/with-server.sh $(MAKE) run-test-matrix

run-test: build
	@echo "Testing on $(TEST_URL) with" $(notdir $(wildcard $(LIB)/lettuce-* $(LIB)/jedis-*))
	$(JAVA) -cp 'target/classes:target/test-classes:$(LIB)/*' $(JUNIT) \
	  --scan-classpath target/test-classes

run-test-starter: target/.starter-compiled target/boot/$(BOOT)/.fetched
	@echo "Testing the starter on $(TEST_URL) with Spring Boot $(BOOT)"
	$(JAVA) -cp 'target/starter-classes:$(STARTER_PATH)' $(JUNIT) \
	  --scan-classpath target/starter-classes

# The classes are compiled once, as the one jar must work with every version.
run-test-matrix: build $(MATRIX:%=target/matrix/%/.fetched)
	@set -e; for lib in $(MATRIX:%=target/matrix/%) target/lib; do $(MAKE) run-test LIB=$$lib; done
	@set -e; for boot in $(BOOT_MATRIX); do $(MAKE) run-test-starter BOOT=$$boot; done
	$(install)
	@set -e; for boot in $(OLDEST_BOOT) $(NEWEST_BOOT); do for library in lettuce jedis; do \
	  install-test/sale/run $(TEST_URL) $$boot $$library; \
	done; done

# A database other than 0 shows that the locks follow Spring's settings.
run-test-example: $(EXAMPLE_JAR) run-test-starter
	$(JAVA) -jar $< --spring.data.redis.url=$(TEST_URL)/3 >$(EXAMPLE)/target/output.txt \
	  || { cat $(EXAMPLE)/target/output.txt; exit 1; }
	diff $(EXAMPLE)/expected.txt $(EXAMPLE)/target/output.txt

run-test-install: install
	install-test/run $(TEST_URL)

example-jar: $(EXAMPLE_JAR) target/.starter-compiled

example: $(EXAMPLE_JAR)
	@java -jar $< '--spring.data.redis.url=$(URL)' \
	  $(if $(JDBC_URL),'--spring.datasource.url=$(JDBC_URL)')
