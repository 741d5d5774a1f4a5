package dlock.driver;

import dlock.Dlock;

/** The user's Redis client, and the locks over it. */
interface Library {
  String HOST = "127.0.0.1";
  String SERVICE = "locks";

  Dlock locks();

  String get(String key);

  void set(String key, String value);

  long add(String key, long amount);
}
