# Maven fetches the libraries and packs the jars. The rest calls the JDK, which starts much sooner.
MVN = mvn --batch-mode --quiet --strict-checksums
JAVAC = javac --release 17 -encoding UTF-8 -g
# A short run would spend more on the optimizing compiler than it gains.
JAVA = java -XX:TieredStopAtLevel=1 -XX:+UseSerialGC
# The folders are listed too, because a deleted file changes only its folder.
SOURCES := $(shell find src)
MAIN = $(filter src/main/%.java,$(SOURCES))
TESTS = $(filter src/test/%.java,$(SOURCES))
EXAMPLE = ../../examples/spring
EXAMPLE_JAR = $(EXAMPLE)/target/ticket-sale.jar
TEST_URL = redis://127.0.0.1:$(or $(DLOCK_TEST_PORT),$(error Set DLOCK_TEST_PORT to a server's port))
# Versions of Lettuce and Jedis. The first pair is the oldest, and the pom has the newest.
MATRIX = 6.3.0.RELEASE_5.0.0 6.4.2.RELEASE_6.0.0 7.0.0.RELEASE_7.0.0
LIB = target/lib
URL ?= redis://127.0.0.1:6379

.DELETE_ON_ERROR:
.PHONY: build setup lint test test-install run-test run-test-example run-test-install \
  test-matrix run-test-matrix example example-jar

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
rm -rf target/package && mkdir -p target/package/src
cp pom.xml target/package && cp -R src/main target/package/src
$(MVN) --file target/package/pom.xml install
endef

$(EXAMPLE_JAR): pom.xml $(filter src/main%,$(SOURCES)) $(EXAMPLE)/pom.xml \
    $(shell find $(EXAMPLE)/src) | setup
	$(install)
	rm -rf $(EXAMPLE)/target
	$(MVN) --file $(EXAMPLE)/pom.xml -Dmaven.test.skip package

# The example's pom has the same options for the compiler.
lint: target/lib/.fetched $(EXAMPLE_JAR)
	@../../scripts/setup.sh shellcheck
	@rm -rf target/lint
	@$(JAVAC) -Xlint:all -Xdoclint:all,-missing -Werror -cp 'target/lib/*' -d target/lint \
	  $(MAIN) $(TESTS) install-test/WithJedis.java install-test/WithLettuce.java
	$(MVN) checkstyle:check
	shellcheck driver install-test/run

# Each of these has a server of its own, with a fresh build of the module.
test:
	@../../scripts/with-server.sh $(MAKE) run-test run-test-example

test-install:
	@../../scripts/with-server.sh $(MAKE) run-test-install

test-matrix:
	@../../scripts/with-server.sh $(MAKE) run-test-matrix

run-test: build
	@echo "Testing on $(TEST_URL) with" $(notdir $(wildcard $(LIB)/lettuce-* $(LIB)/jedis-*))
	$(JAVA) -cp 'target/classes:target/test-classes:$(LIB)/*' \
	  org.junit.platform.console.ConsoleLauncher execute --scan-classpath target/test-classes \
	  --fail-if-no-tests --details summary --disable-banner --disable-ansi-colors

# The classes are compiled once, as the one jar must work with every version.
run-test-matrix: build $(MATRIX:%=target/matrix/%/.fetched)
	@set -e; for lib in $(MATRIX:%=target/matrix/%) target/lib; do $(MAKE) run-test LIB=$$lib; done

# A database other than 0 shows that the locks follow Spring's settings.
run-test-example: $(EXAMPLE_JAR)
	$(JAVA) -jar $< --spring.data.redis.url=$(TEST_URL)/3 >$(EXAMPLE)/target/output.txt \
	  || { cat $(EXAMPLE)/target/output.txt; exit 1; }
	diff $(EXAMPLE)/expected.txt $(EXAMPLE)/target/output.txt

run-test-install: | setup
	$(install)
	install-test/run $(TEST_URL)

example-jar: $(EXAMPLE_JAR)

example: $(EXAMPLE_JAR)
	@java -jar $< '--spring.data.redis.url=$(URL)' \
	  $(if $(JDBC_URL),'--spring.datasource.url=$(JDBC_URL)')
