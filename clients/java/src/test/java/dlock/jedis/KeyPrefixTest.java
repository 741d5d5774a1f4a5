package dlock.jedis;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static org.junit.jupiter.api.Assumptions.abort;

import dlock.DistributedLock;
import dlock.Dlock;
import dlock.Hold;
import dlock.LockLostException;
import dlock.Server;
import java.lang.reflect.Proxy;
import java.util.List;
import java.util.UUID;
import java.util.function.UnaryOperator;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import redis.clients.jedis.UnifiedJedis;

@Timeout(value = 60, threadMode = Timeout.ThreadMode.SEPARATE_THREAD)
class KeyPrefixTest {
  private final String key = "test:" + UUID.randomUUID();
  private final UnifiedJedis jedis = Server.pooledJedis();
  private final Dlock dlock = JedisLocks.create(jedis);

  @AfterEach
  void disconnect() {
    dlock.close();
    jedis.close();
  }

  /** This class must also load with Jedis 5.0, which has no such type. */
  private void preProcess(UnaryOperator<Object> change) throws ReflectiveOperationException {
    try {
      Class<?> type = Class.forName("redis.clients.jedis.CommandKeyArgumentPreProcessor");
      Object processor =
          Proxy.newProxyInstance(
              type.getClassLoader(),
              new Class<?>[] {type},
              (self, method, arguments) -> change.apply(arguments[0]));
      UnifiedJedis.class.getMethod("setKeyArgumentPreProcessor", type).invoke(jedis, processor);
    } catch (ClassNotFoundException e) {
      abort("this Jedis has no keyPreProcessor");
    }
  }

  @Test
  void everyCommandUsesTheKeyThatTheClientWouldUse() throws Exception {
    preProcess(name -> "app:" + name);
    Hold first = dlock.request(key, key + 2).acquire();
    assertTrue(jedis.exists(key) && jedis.exists(key + 2));
    assertNull(Server.mode(key));
    assertEquals(List.of(key, key + 2), first.keys());
    assertEquals(first.token(), dlock.inspect(key).holders().get(0).token());
    assertTrue(dlock.getSemaphore(key, 2).tryAcquire(1).isEmpty());
    first.detach();
    Hold resumed = dlock.request(first.keys()).resume(first.owner(), first.token());
    assertTrue(dlock.getLock(key).forceUnlock());
    resumed.onLost().toCompletableFuture().get();
    assertThrows(LockLostException.class, resumed::close);
    assertFalse(jedis.exists(key));
    assertFalse(((String) Server.call("INFO", "commandstats")).contains("sscan"));
  }

  @Test
  void aPrefixThatDependsOnTheThreadIsTakenWhenTheLockIsMade() throws Exception {
    ThreadLocal<String> tenant = new ThreadLocal<>();
    preProcess(name -> tenant.get() + name);
    tenant.set("a:");
    DistributedLock first = dlock.getLock(key);
    first.lock();
    tenant.set("b:");
    dlock.getLock(key).lock();
    first.unlock();
    assertNull(Server.mode("a:" + key));
    assertEquals("exclusive", Server.mode("b:" + key));
    dlock.getLock(key).unlock();
  }

  @Test
  void aKeyThatIsNoTextIsRefused() throws Exception {
    preProcess(name -> new byte[] {(byte) 0xff});
    assertThrows(IllegalArgumentException.class, () -> dlock.request(key));
  }
}
