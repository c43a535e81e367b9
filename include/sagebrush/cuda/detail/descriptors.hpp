#pragma once

// The driver shares memory as a file descriptor, which only a Unix socket carries to a process.

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <random>
#include <utility>
#include <vector>

#include "sagebrush/dist/collectives.hpp"

namespace sagebrush::detail::gpu {

/// Negative for none.
class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor() {
    if (number_ >= 0) ::close(number_);
  }

  int get() const { return number_; }

 private:
  int number_;
};

/// Passes file descriptors between processes. The socket never blocks and has no file. Its name is
/// random, so a rank on another machine finds nothing there. It accepts only datagrams that carry
/// its secret.
class DescriptorSocket {
 public:
  struct Address {
    std::uint64_t name = 0;
    std::uint64_t secret = 0;
  };

  DescriptorSocket() {
    const sockaddr_un place = place_of(address_);
    if (::bind(socket_.get(), reinterpret_cast<const sockaddr*>(&place), sizeof(place)) != 0) {
      socket_ = Descriptor();
    }
  }

  const Address& address() const { return address_; }

  /// A failure shows only at the other end.
  void send(const Address& to, const Descriptor& descriptor) const {
    sockaddr_un place = place_of(to);
    Datagram datagram(to.secret);
    datagram.message.msg_name = &place;
    datagram.message.msg_namelen = sizeof(place);
    cmsghdr* const header = CMSG_FIRSTHDR(&datagram.message);
    header->cmsg_len = CMSG_LEN(sizeof(int));
    header->cmsg_level = SOL_SOCKET;
    header->cmsg_type = SCM_RIGHTS;
    const int number = descriptor.get();
    std::memcpy(CMSG_DATA(header), &number, sizeof(number));
    ::sendmsg(socket_.get(), &datagram.message, 0);
  }

  /// The oldest that has come, or none.
  Descriptor receive() const {
    for (;;) {
      Datagram datagram(0);
      if (::recvmsg(socket_.get(), &datagram.message, MSG_CMSG_CLOEXEC) < 0) return Descriptor();
      const cmsghdr* const header = CMSG_FIRSTHDR(&datagram.message);
      if (header == nullptr || header->cmsg_type != SCM_RIGHTS) continue;
      int number = -1;
      std::memcpy(&number, CMSG_DATA(header), sizeof(number));
      if (Descriptor found(number); datagram.secret == address_.secret) return found;
    }
  }

 private:
  struct Datagram {
    explicit Datagram(std::uint64_t quoted) : secret(quoted) {
      message.msg_iov = &body;
      message.msg_iovlen = 1;
      message.msg_control = control.data();
      message.msg_controllen = control.size();
    }
    Datagram(const Datagram&) = delete;
    Datagram& operator=(const Datagram&) = delete;

    std::uint64_t secret;
    iovec body{&secret, sizeof(secret)};
    alignas(cmsghdr) std::array<std::byte, CMSG_SPACE(sizeof(int))> control{};
    msghdr message{};
  };

  static std::uint64_t random_word() {
    std::random_device source;
    return std::uniform_int_distribution<std::uint64_t>()(source);
  }

  static sockaddr_un place_of(const Address& address) {
    sockaddr_un place{};
    place.sun_family = AF_UNIX;
    std::memcpy(&place.sun_path[1], &address.name, sizeof(address.name));
    return place;
  }

  Descriptor socket_{::socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)};
  Address address_{random_word(), random_word()};
};

/// Collective. A copy of each other rank's `own`, by rank. There is none for this rank, nor for one
/// that has none or is out of reach.
inline std::vector<Descriptor> swap_descriptors(const Ranks& ranks, const Descriptor& own) {
  const DescriptorSocket socket;
  const std::vector<DescriptorSocket::Address> addresses = all_gather(ranks, socket.address());
  const std::size_t size = addresses.size();
  const auto self = static_cast<std::size_t>(ranks.rank());
  std::vector<Descriptor> all(size);
  for (std::size_t step = 1; step < size; ++step) {  // A socket thus holds one datagram at a time.
    socket.send(addresses[(self + step) % size], own);
    barrier(ranks);
    all[(self + size - step) % size] = socket.receive();
    barrier(ranks);
  }
  return all;
}

}  // namespace sagebrush::detail::gpu
