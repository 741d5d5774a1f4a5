import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;

/** Prints as many different free ports as the argument says. */
class FreePorts {
  public static void main(String[] args) throws IOException {
    ServerSocket[] sockets = new ServerSocket[Integer.parseInt(args[0])];
    for (int i = 0; i < sockets.length; i++) {
      sockets[i] = new ServerSocket(0, 0, InetAddress.getLoopbackAddress());
      System.out.print(sockets[i].getLocalPort() + " ");
    }
  }
}
