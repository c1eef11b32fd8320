MODEL = ../../fixtures/digits/net.json

package/index.js: $(MODEL)
	modelc package $< --for js -o package --name digits --input-format image=u8,scale=1/255
