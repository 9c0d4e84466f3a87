# frozen_string_literal: true

cpus = Integer(ENV.fetch("QUICLAB_CPUS", "2"))
memory_mb = Integer(ENV.fetch("QUICLAB_MEMORY_MB", "4096"))

Vagrant.configure("2") do |config|
  config.vm.box = "debian/bookworm64"
  config.vm.hostname = "quiclab"

  config.vm.provider "virtualbox" do |machine, override|
    machine.cpus = cpus
    machine.memory = memory_mb
    override.vm.synced_folder ".", "/vagrant", type: "virtualbox"
  end

  config.vm.provider "libvirt" do |machine, override|
    machine.cpus = cpus
    machine.memory = memory_mb
    override.vm.synced_folder ".", "/vagrant", type: "nfs", nfs_version: 4, nfs_udp: false
  end

  # Run in place, because it reads the checkout around it.
  config.vm.provision "shell", inline: "bash /vagrant/setup.sh"
  config.ssh.extra_args = ["-t", "cd /vagrant; exec bash --login"] if ARGV == ["ssh"]
end
