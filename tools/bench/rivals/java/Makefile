MVN = mvn --batch-mode --quiet --strict-checksums
CLIENT = ../../../../clients/java
JAVAC = javac --release 17 -encoding UTF-8 \
  -cp 'target/lib/*:$(CLIENT)/target/classes:$(CLIENT)/target/lib/*'
SOURCES := $(wildcard src/bench/*.java)

.DELETE_ON_ERROR:
.PHONY: build client lint

build: target/.compiled

client:
	@$(MAKE) --no-print-directory -C $(CLIENT) build

target/lib/.fetched: pom.xml | client
	rm -rf target/lib
	$(MVN) dependency:copy-dependencies -DoutputDirectory=target/lib
	@touch $@

target/.compiled: target/lib/.fetched src/bench $(SOURCES) | client
	@rm -rf target/classes
	@$(JAVAC) -d target/classes $(SOURCES)
	@touch $@

# Redisson's jars name annotations and other jars that it does not need.
lint: target/lib/.fetched
	@$(JAVAC) -Xlint:all,-classfile,-path -Werror -d target/lint $(SOURCES)
	$(MVN) checkstyle:check
