/** The engine that Lettuce and Jedis share. Nothing here is API, even where it is public. */
package dlock.internal;
